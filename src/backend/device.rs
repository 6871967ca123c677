//! Where work runs, as users ask for it and hear of it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::choice::choice;
use crate::error::{Error, Result, require};
use crate::numeric::simd;

/// The environment variables that stand in for [`Device::Auto`], and for no adapter.
const DEVICE_VARIABLE: &str = "GRAMSVM_DEVICE";
const ADAPTER_VARIABLE: &str = "GRAMSVM_ADAPTER";

choice! {
    /// Where kernel values are computed. The QP is always solved on the CPU.
    Device as "device" {
        /// The device that the environment variable `GRAMSVM_DEVICE` names when a call starts. Without it, a
        /// hardware GPU if the work repays opening it and it measures faster, and otherwise the CPU.
        /// If the GPU fails, the call carries on on the CPU.
        Auto = "auto",
        /// The CPU.
        Cpu = "cpu",
        /// The best adapter, even a software one. It is an error if there is none, or if it fails.
        /// Work that needs float64 stays on the CPU, and so does a linear fit of more than 1,000 rows.
        Gpu = "gpu",
    }
}

/// The hardware that a call may use. A [`Device`] converts into this.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Compute {
    /// The kind of device.
    pub device: Device,
    /// The GPUs to use, even for little work. The default is the environment variable `GRAMSVM_ADAPTER`.
    ///
    /// | Value | Meaning |
    /// |---|---|
    /// | `"1"` | The adapter with this index among [`adapters`](crate::hardware::adapters) |
    /// | `"radeon"`, `"4090"` | The best adapter whose name contains this, in any case |
    /// | `"0,1"` | Several, which share the work. `"0,0"` opens one adapter twice |
    /// | `"all"` | Every hardware GPU once, or else a software adapter |
    pub adapter: Option<String>,
    /// CPU threads. The default is the caller's rayon pool, `RAYON_NUM_THREADS`, or all cores.
    pub threads: Option<usize>,
    /// The most memory to hold on each GPU, over all the calls that give this same budget: at least 256 KiB.
    /// The default suits the card.
    pub device_memory_bytes: Option<u64>,
}

impl From<Device> for Compute {
    fn from(device: Device) -> Self {
        Self { device, ..Self::default() }
    }
}

impl Compute {
    pub(crate) fn check(&self) -> Result<()> {
        let threads = self.threads.unwrap_or(1);
        let bytes = self.device_memory_bytes.unwrap_or(u64::MAX);
        require((1..=1024).contains(&threads), "threads", threads, "from 1 to 1024")?;
        require(bytes >= 1 << 18, "device_memory", format!("{bytes} bytes"), "at least 256 KiB")
    }

    /// The environment is read by each call, so a model that is sent to another process follows that one's.
    pub(crate) fn device_or_default(&self) -> Result<Device> {
        if self.device != Device::Auto {
            return Ok(self.device);
        }
        let Some(name) = variable(DEVICE_VARIABLE) else { return Ok(Device::Auto) };
        let expected = || format!("one of {}", Device::NAMES.join(", "));
        name.parse().map_err(|_| Error::parameter(DEVICE_VARIABLE, format!("{name:?}"), expected()))
    }

    pub(super) fn adapter_or_default(&self) -> Option<String> {
        self.adapter.clone().or_else(|| variable(ADAPTER_VARIABLE))
    }

    /// Adds to an error about the adapter that the environment chose it, if it did.
    pub(super) fn blame_default(&self, error: Error) -> Error {
        if self.adapter.is_some() {
            error
        } else {
            Error::Device(format!("{ADAPTER_VARIABLE} is set, but {error}"))
        }
    }
}

/// An environment variable. An empty one counts as unset.
fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}

/// A GPU, or a software stand-in for one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Adapter {
    /// Its place in the list of adapters, by which [`Compute::adapter`] can choose it.
    pub index: usize,
    /// The name that the driver gives.
    pub name: String,
    /// `vulkan`, `metal` or `dx12`.
    pub backend: String,
    /// What sort of device it is.
    pub kind: AdapterKind,
    /// The driver's name and version.
    pub driver: String,
}

/// How one of an adapter's shaders did, in a product of made-up samples.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Candidate {
    /// Its precision, its tile, each thread's share of that, and the features in workgroup memory at a time.
    pub name: String,
    /// The samples' features.
    pub n_features: usize,
    /// Billions of operations a second, counting two for each feature of each kernel value.
    pub gflops: Option<f64>,
    /// The worst error of a sum, relative to the Euclidean norm of its terms.
    pub error: Option<f64>,
    /// Why it is never used, if it did not compile or answered wrongly.
    pub failure: Option<String>,
}

/// The sorts of adapter, from the most to the least preferred. They display and serialise in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AdapterKind {
    /// A GPU with memory of its own.
    Discrete,
    /// A GPU that shares the CPU's memory.
    Integrated,
    /// A virtual machine's GPU.
    Virtual,
    /// The driver does not say.
    Other,
    /// A program on the CPU. [`Device::Auto`] takes it only if [`Compute::adapter`] does.
    Software,
}

impl fmt::Display for AdapterKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Discrete => "discrete",
            Self::Integrated => "integrated",
            Self::Virtual => "virtual",
            Self::Other => "other",
            Self::Software => "software",
        })
    }
}

/// What the CPU backend has to work with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Cpu {
    /// The threads that it uses by default.
    pub threads: usize,
    /// The width of its SIMD registers.
    pub vector_bits: usize,
}

/// This machine's CPU.
pub fn cpu() -> Cpu {
    Cpu { threads: crate::threads::default_count(), vector_bits: simd::vector_bits(simd::arch()) }
}

/// Where a call's kernel values were computed. It displays and serialises as `cpu`, or as `gpu: ` and the
/// adapter's name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
#[non_exhaustive]
pub enum DeviceUsed {
    /// There is no record, as in a model from a LIBSVM file. It displays as nothing.
    #[default]
    Unknown,
    /// The CPU alone.
    Cpu,
    /// The adapter of this name, for some or all of the work. The names of several are joined by ` + `.
    Gpu(String),
}

impl fmt::Display for DeviceUsed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown => f.pad(""),
            Self::Cpu => f.pad("cpu"),
            Self::Gpu(name) => f.pad(&format!("gpu: {name}")),
        }
    }
}

impl From<DeviceUsed> for String {
    fn from(device: DeviceUsed) -> Self {
        device.to_string()
    }
}

impl From<String> for DeviceUsed {
    fn from(text: String) -> Self {
        match text.strip_prefix("gpu: ") {
            Some(name) => Self::Gpu(name.to_owned()),
            None if text == "cpu" => Self::Cpu,
            None => Self::Unknown,
        }
    }
}

/// What a call used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// The CPU, or the GPU if any work went to it.
    pub device: DeviceUsed,
    /// Why the GPU was given up for the CPU, if it was.
    pub fallback: Option<String>,
    /// Kernel values computed, on any device.
    pub kernel_values: u64,
    /// Those among them that were computed in float64.
    pub float64_values: u64,
    /// Shader dispatches.
    pub dispatches: u64,
    /// The times that the host blocked on a GPU, or on a cluster's workers.
    #[serde(default)]
    pub waits: u64,
    /// The most that one round of a fit moved to and from the shards on its GPUs or workers.
    #[serde(default)]
    pub round_bytes: u64,
    /// Bytes sent to the GPUs, or to a cluster's workers.
    pub bytes_uploaded: u64,
    /// Bytes read back from them.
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
        self.waits += other.waits;
        self.round_bytes = self.round_bytes.max(other.round_bytes);
        self.bytes_uploaded += other.bytes_uploaded;
        self.bytes_downloaded += other.bytes_downloaded;
    }
}
