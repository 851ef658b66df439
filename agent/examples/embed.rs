//! A distribution's own program, with the agent inside: `cargo run --example embed -- DATA_DIR`.

use std::path::PathBuf;

use manifestd::{Agent, Settings};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    tracing_subscriber::fmt::init();
    let data = PathBuf::from(std::env::args_os().nth(1).ok_or("usage: embed DATA_DIR")?);

    let mut settings = Settings::default();
    settings.manifests_dir = data.join("manifests");
    settings.state_dir = data.join("state");
    settings.vars.insert("CLUSTER_DOMAIN".into(), "cluster.local".into());

    let agent = Agent::start(settings).await?;
    let outcome = tokio::select! {
        signal = tokio::signal::ctrl_c() => signal.map_err(Into::into),
        part = agent.failed() => Err(format!("the agent's {part} died").into()),
    };
    agent.stop().await;
    outcome
}
