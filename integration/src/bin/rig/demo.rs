//! The examples on a throw-away cluster.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::thread::sleep;
use std::time::Duration;

use manifestd_integration::{Cluster, Options, agent_binary, project_root, tools};

/// Ctrl-C needs no handler: the servers die with this process, and its folders are removed after it.
pub fn run(stay: bool) {
    let (kubectl, helm) = (tools::kubectl(), tools::helm());
    println!("Starting Kubernetes on loopback");
    let cluster = Cluster::start_with(Options { controllers: true, audit: false, ..Options::default() });
    println!("Starting manifestd on a copy of manifests/examples");
    let node = cluster.node();
    node.copy_in(&project_root().join("manifests/examples"), ".");
    // That is a set of layers, and its pods need a node.
    node.remove("distribution");
    node.start(&[]);
    node.settle();

    println!("\n$ manifestd status\n{}", node.cli(&["status"]).success().stdout);
    let get = ["get", "--namespace=hello", "deployments,services,configmaps,greetings,helmcharts"];
    println!("$ kubectl {}\n{}", get.join(" "), cluster.kubectl(&get).success().stdout);
    println!("The examples have arrived. The cluster has no node, so its pods stay Pending.");
    if !stay {
        return node.stop();
    }

    let folders =
        [agent_binary(), &kubectl, &helm].map(|program| program.parent().unwrap_or(program).display());
    println!("\nDrop files into $MANIFESTS, or follow docs/guides/tutorial.md. In another terminal:\n");
    println!("  export MANIFESTS={}", node.manifests_dir.display());
    println!("  export KUBECONFIG={}", cluster.kubeconfig().display());
    println!("  export MANIFESTD_STATE_DIR={}", node.state_dir.display());
    println!("  export PATH={}:{}:{}:$PATH", folders[0], folders[1], folders[2]);
    println!("\nThe agent's log follows. Ctrl-C stops everything.");
    let mut log = File::open(node.log_path()).expect("the agent has a log");
    log.seek(SeekFrom::End(0)).expect("the log is a file");
    while io::copy(&mut log, &mut io::stdout()).is_ok() {
        assert!(node.is_running(), "the agent has ended");
        sleep(Duration::from_millis(200));
    }
}
