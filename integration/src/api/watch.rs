//! Changes as they happen, with the time at which each was seen.

use std::io::{BufRead, BufReader};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::Api;

pub struct Watch(Receiver<(Instant, Value)>);

impl Api {
    /// Follows a collection from now on. Unlike polling, this adds next to no load and no delay.
    #[track_caller]
    pub fn watch(&self, collection: &str) -> Watch {
        let Some(path) = self.collection_path(collection) else { panic!("{collection} is not served") };
        let list = self.object(&format!("{path}&limit=1"));
        let mut version = list["metadata"]["resourceVersion"].as_str().unwrap_or_default().to_owned();
        let url = format!("{}{path}&watch=true&resourceVersion=", self.url);
        let (client, authorization, (sender, events)) =
            (self.client.clone(), self.authorization.clone(), mpsc::channel());
        thread::spawn(move || {
            // The server ends a watch that falls behind.
            while let Ok(response) =
                client.get(format!("{url}{version}")).header("authorization", &authorization).call()
            {
                for line in BufReader::new(response.into_body().into_reader()).lines().map_while(Result::ok) {
                    let (now, mut event) =
                        (Instant::now(), serde_json::from_str::<Value>(&line).unwrap_or_default());
                    let Some(latest) = event["object"]["metadata"]["resourceVersion"].as_str() else {
                        return;
                    };
                    version = latest.into();
                    if sender.send((now, event["object"].take())).is_err() {
                        return;
                    }
                }
            }
        });
        Watch(events)
    }
}

impl Watch {
    /// When the next object that is as `wanted` was seen.
    #[track_caller]
    pub fn until(&self, mut wanted: impl FnMut(&Value) -> bool) -> Instant {
        loop {
            let (seen, object) = self.0.recv_timeout(Duration::from_secs(300)).expect("the watch delivers");
            if wanted(&object) {
                return seen;
            }
        }
    }
}
