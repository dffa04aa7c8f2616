//! Tells a machine with no GPU from one whose GPU is hidden, busy or broken.

use std::fs;
use std::path::{Path, PathBuf};

use super::protocol::Refusal;

const OUT_OF_MEMORY: u32 = 2;
pub(super) const STUB_LIBRARY: u32 = 34;
const DEVICE_UNAVAILABLE: u32 = 46;
const NO_DEVICE: u32 = 100;
const INVALID_DEVICE: u32 = 101;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    NoHardware,
    /// By `CUDA_VISIBLE_DEVICES` or Slurm, or there is no device of that number.
    Hidden,
    /// Full, or held by another process.
    Busy,
    /// An interrupt kills the worker as it starts, which says nothing about the driver.
    Interrupted,
    /// The only obstacle that fails a run.
    BrokenDriver,
}

/// Why no GPU could be opened.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Unavailable {
    pub obstacle: Obstacle,
    pub message: String,
    /// The driver's error code; none if no call failed.
    pub code: Option<u32>,
    /// The libcuda that was loaded; none if there is none.
    pub library: Option<PathBuf>,
}

impl Unavailable {
    pub(super) fn here(refusal: Refusal) -> Self {
        if crate::os::interrupted() {
            return Self { obstacle: Obstacle::Interrupted, message: "interrupted".into(), code: None, library: None };
        }
        let hider = ["CUDA_VISIBLE_DEVICES", "SLURM_JOB_ID"]
            .iter()
            .find_map(|name| Some(format!("{name}={}", std::env::var(name).ok()?)));
        Self::classify(refusal, has_hardware(), hider)
    }

    fn classify(Refusal { message, code, library }: Refusal, hardware: bool, hider: Option<String>) -> Self {
        let said = match (&library, code) {
            (Some(path), Some(STUB_LIBRARY)) => format!("{} is the toolkit's stub, not a driver", path.display()),
            _ => message,
        };
        let (obstacle, message) = match (code, hider) {
            _ if !hardware => (Obstacle::NoHardware, format!("no NVIDIA GPU on this machine ({said})")),
            (Some(NO_DEVICE | INVALID_DEVICE), Some(hider)) => {
                (Obstacle::Hidden, format!("the GPU is hidden under {hider} ({said})"))
            }
            (Some(INVALID_DEVICE), None) => (Obstacle::Hidden, format!("there is no GPU of that number ({said})")),
            (Some(OUT_OF_MEMORY | DEVICE_UNAVAILABLE), _) => {
                (Obstacle::Busy, format!("the GPU is full or held by another process ({said})"))
            }
            _ => (Obstacle::BrokenDriver, format!("there is an NVIDIA GPU, but its driver is unusable: {said}")),
        };
        Self { obstacle, message, code, library }
    }
}

/// Whether this machine has an NVIDIA GPU, whatever the state of its driver.
pub fn has_hardware() -> bool {
    has_hardware_under(Path::new("/"))
}

fn has_hardware_under(root: &Path) -> bool {
    let entries = |folder: &str| fs::read_dir(root.join(folder)).into_iter().flatten().flatten();
    let starts = |file: PathBuf, prefix: &str| fs::read_to_string(file).is_ok_and(|text| text.starts_with(prefix));
    // PCI class 0x03 is a display controller; NVIDIA also makes bridges and network cards.
    let is_gpu = |device: PathBuf| starts(device.join("vendor"), "0x10de") && starts(device.join("class"), "0x03");
    entries("dev").any(|entry| entry.file_name().to_string_lossy().starts_with("nvidia"))
        || ["etc/nv_tegra_release", "dev/nvgpu", "dev/nvhost-gpu", "usr/lib/wsl/lib/libcuda.so.1"]
            .iter()
            .any(|sign| root.join(sign).exists())
        || entries("sys/bus/pci/devices").any(|entry| is_gpu(entry.path()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn has_hardware_with(files: &[(&str, &str)]) -> bool {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        has_hardware_under(root.path())
    }

    #[test]
    fn each_sign_of_hardware_is_enough() {
        let pci = |class| [("sys/bus/pci/devices/0/vendor", "0x10de\n"), ("sys/bus/pci/devices/0/class", class)];
        assert!(has_hardware_with(&[("dev/nvidia0", "")]));
        assert!(has_hardware_with(&[("etc/nv_tegra_release", "# R36")]));
        assert!(has_hardware_with(&[("usr/lib/wsl/lib/libcuda.so.1", "")]));
        assert!(has_hardware_with(&pci("0x030200\n")));
        assert!(!has_hardware_with(&pci("0x060400\n")));
        assert!(!has_hardware_with(&[("dev/null", "")]));
    }

    #[test]
    fn only_an_unusable_driver_on_real_hardware_is_broken() {
        let obstacle = |code, hardware, hider: Option<&str>| {
            Unavailable::classify(Refusal { code, ..Refusal::default() }, hardware, hider.map(String::from)).obstacle
        };
        let hidden = Some("CUDA_VISIBLE_DEVICES=");
        assert_eq!(obstacle(Some(STUB_LIBRARY), false, None), Obstacle::NoHardware);
        assert_eq!(obstacle(Some(STUB_LIBRARY), true, hidden), Obstacle::BrokenDriver);
        assert_eq!(obstacle(None, true, None), Obstacle::BrokenDriver);
        assert_eq!(obstacle(Some(NO_DEVICE), true, None), Obstacle::BrokenDriver);
        assert_eq!(obstacle(Some(NO_DEVICE), true, hidden), Obstacle::Hidden);
        assert_eq!(obstacle(Some(OUT_OF_MEMORY), true, None), Obstacle::Busy);
    }
}
