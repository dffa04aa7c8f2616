//! The one place that runs a compiler. `build.rs` uses it too, without the modules marked `cfg(library)`.

mod attempt;
#[cfg(library)]
pub mod bundle;
pub mod cache;
mod compiler;
#[cfg(library)]
pub mod embedded;
mod facts;
mod flags;
mod job;
mod machine_code;
#[cfg(library)]
mod nvrtc;
pub mod ptx;
#[cfg(library)]
mod selection;
mod slots;
mod sources;
mod store;
#[cfg(library)]
pub mod whole;
mod workshop;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use compiler::{Compiler, PREPROCESSOR_VARIABLES};
pub use facts::{Facts, KernelFacts};
pub use flags::Flags;
pub use job::{Compiled, Failure, FailureKind, Identity, Image, Job, Route, Source, Supplier, Unit};
#[cfg(library)]
pub use selection::{Request, Toolkits};
pub use slots::{default_jobs, in_parallel};
pub use sources::{Kernels, builtin_units, default_archs};
pub use store::{Recorder, Store};
pub use workshop::{Workshop, classify};

/// The guarded maps stay whole even if a thread panics while it holds one.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
