//! HelmCharts. Most tests share a cluster and an agent, and run once with each major version of Helm.

/// Runs each `fn(&Bench)` as `helm3::NAME` and `helm4::NAME`.
macro_rules! on_both_helms {
    ($($test:ident),+ $(,)?) => {
        on_helm!(helm3, HELM_3: $($test),+);
        on_helm!(helm4, HELM_4: $($test),+);
    };
}

/// Runs each `fn(&Bench)` as `MODULE::NAME` with the shared agent of one version of Helm.
macro_rules! on_helm {
    ($module:ident, $helm:ident: $($test:ident),+ $(,)?) => {
        mod $module {
            $(#[test]
            fn $test() {
                crate::charts::bench::run_shared(manifestd_integration::tools::$helm, super::$test);
            })+
        }
    };
}

mod bench;
mod confinement;
mod credentials;
mod daemon;
mod drift;
mod five_faults;
mod in_job;
mod lifecycle;
mod many;
mod recovery;
mod sources;
mod takeover;
mod values;
