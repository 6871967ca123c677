//! Where work runs, as users ask for it and hear of it.

use serde::{Deserialize, Serialize};

use crate::choice::choice;
use crate::error::{Result, require};

choice! {
    /// Where kernel values are computed. The QP is always solved on the CPU.
    Device as "device" {
        /// A hardware GPU if there is one and the job repays opening it, and otherwise the CPU.
        /// If the GPU fails, the job carries on on the CPU.
        Auto = "auto",
        /// The CPU.
        Cpu = "cpu",
        /// The best adapter, even a software one. It is an error if there is none, or if it fails.
        Gpu = "gpu",
    }
}

/// The hardware that a call may use. A [`Device`] converts into this.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Compute {
    /// The kind of device.
    pub device: Device,
    /// Use the adapter whose name contains this, in any case, even for a small job. See [`adapters`].
    pub adapter: Option<String>,
    /// CPU threads. The default is the caller's rayon pool, `RAYON_NUM_THREADS`, or all cores.
    pub threads: Option<usize>,
    /// The most GPU memory to hold at once: at least 256 KiB, and by default 4 GiB.
    pub device_memory_bytes: Option<u64>,
}

impl From<Device> for Compute {
    fn from(device: Device) -> Self {
        Self { device, ..Self::default() }
    }
}

impl Compute {
    pub(crate) fn check(&self) -> Result<()> {
        let (threads, bytes) = (self.threads.unwrap_or(1), self.budget_bytes());
        require((1..=1024).contains(&threads), "threads", threads, "from 1 to 1024")?;
        require(bytes >= 1 << 18, "device_memory", format!("{bytes} bytes"), "at least 256 KiB")
    }

    pub(crate) fn budget_bytes(&self) -> u64 {
        self.device_memory_bytes.unwrap_or(4 << 30)
    }
}

/// A GPU, or a software stand-in for one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Adapter {
    /// The name that the driver gives.
    pub name: String,
    /// `vulkan`, `metal` or `dx12`.
    pub backend: String,
    /// `discrete`, `integrated`, `virtual`, `other` or `software`.
    pub kind: &'static str,
}

/// The adapters of this machine, the preferred one first.
pub fn adapters() -> Vec<Adapter> {
    super::gpu::adapters()
}

/// What the CPU backend has to work with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Cpu {
    /// The threads that it uses by default.
    pub threads: usize,
    /// The width of its SIMD registers.
    pub vector_bits: usize,
}

/// This machine's CPU.
pub fn cpu() -> Cpu {
    struct Width;
    impl pulp::WithSimd for Width {
        type Output = usize;

        fn with_simd<S: pulp::Simd>(self, _: S) -> usize {
            32 * S::F32_LANES
        }
    }
    Cpu { threads: crate::threads::default_count(), vector_bits: pulp::Arch::new().dispatch(Width) }
}

/// What a call used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// `cpu`, or `gpu` and the adapter's name.
    pub device: String,
    /// Why the GPU was given up for the CPU, if it was.
    pub fallback: Option<String>,
    /// Kernel values computed, on any device.
    pub kernel_values: u64,
    /// Those among them that were computed in float64.
    pub float64_values: u64,
    /// Shader dispatches.
    pub dispatches: u64,
    /// Bytes sent to the GPU.
    pub bytes_uploaded: u64,
    /// Bytes read back from it.
    pub bytes_downloaded: u64,
}

impl Usage {
    /// Counts another call's work too.
    pub(crate) fn add(&mut self, other: &Self) {
        if self.dispatches == 0 {
            self.device.clone_from(&other.device);
        }
        self.fallback = self.fallback.take().or(other.fallback.clone());
        self.kernel_values += other.kernel_values;
        self.float64_values += other.float64_values;
        self.dispatches += other.dispatches;
        self.bytes_uploaded += other.bytes_uploaded;
        self.bytes_downloaded += other.bytes_downloaded;
    }
}
