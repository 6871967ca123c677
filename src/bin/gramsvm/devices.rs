//! `gramsvm devices`

use anyhow::Result;
use clap::Args;
use gramsvm::hardware::{self, Adapter, AdapterKind};
use serde_json::json;

use crate::output::{self, Fields};

/// List the CPU and the GPU adapters, with the indices that --adapter takes
#[derive(Args)]
#[command(after_help = "Example:\n  gramsvm devices --json")]
pub struct Devices {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Devices {
    pub fn run(self) -> Result<()> {
        let cpu = hardware::cpu();
        let adapters = hardware::adapters();
        if self.json {
            return output::print_json(&json!({ "cpu": cpu, "adapters": adapters }));
        }
        let mut fields = Fields::default();
        fields.add("cpu", format_args!("{} threads, {}-bit vectors", cpu.threads, cpu.vector_bits));
        for adapter in &adapters {
            let caveat = if adapter.kind == AdapterKind::Software { "; auto never picks it" } else { "" };
            let Adapter { index, name, backend, kind, .. } = adapter;
            fields.add(&format!("gpu {index}"), format_args!("{name} ({backend}, {kind}{caveat})"));
        }
        if adapters.is_empty() {
            fields.add(
                "gpu",
                "none found; install your GPU's Vulkan driver, or mesa-vulkan-drivers for a software adapter",
            );
        }
        output::print(fields)
    }
}
