//! What serves k3s and RKE2: taking a file over from their deploy controller, and handing it back.

pub mod hand_back;
pub mod takeover;
