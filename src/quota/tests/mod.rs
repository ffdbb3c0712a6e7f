mod accounts;
mod cluster;
mod meter;

use super::*;
use crate::env::monotonic;
use crate::record::Weight;

fn seconds(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

#[track_caller]
fn assert_near(got: f64, want: f64, tolerance: f64) {
    let is_near = (got - want).abs() <= want * tolerance;
    assert!(is_near, "{got} is not within {tolerance} of {want}");
}
