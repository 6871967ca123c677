//! Which adapters a choice stands for, on machines that are played by lists.

use wgpu::{AdapterInfo, Backend, DeviceType};

use crate::backend::device::AdapterKind;
use crate::backend::gpu::adapters::pick_among;
use crate::backend::gpu::context::default_budget_bytes;

fn info(name: &str, model: u32, kind: DeviceType, backend: Backend, driver: &str) -> AdapterInfo {
    AdapterInfo { name: name.into(), device: model, driver: driver.into(), ..AdapterInfo::new(kind, backend) }
}

/// Two cards of one model, each through two backends, one that only DirectX lists, and one with two Vulkan drivers.
fn workstation() -> Vec<AdapterInfo> {
    vec![
        info("GeForce RTX 4090", 1, DeviceType::DiscreteGpu, Backend::Vulkan, "NVIDIA"),
        info("GeForce RTX 4090", 1, DeviceType::DiscreteGpu, Backend::Vulkan, "NVIDIA"),
        info("GeForce RTX 4090", 1, DeviceType::DiscreteGpu, Backend::Dx12, "32.0"),
        info("GeForce RTX 4090", 1, DeviceType::DiscreteGpu, Backend::Dx12, "32.0"),
        info("Arc A770", 2, DeviceType::DiscreteGpu, Backend::Dx12, "31.0"),
        info("Radeon (RADV)", 3, DeviceType::IntegratedGpu, Backend::Vulkan, "radv"),
        info("Radeon", 3, DeviceType::IntegratedGpu, Backend::Vulkan, "AMD"),
        info("llvmpipe (LLVM 19.1.7, 256 bits)", 0, DeviceType::Cpu, Backend::Vulkan, "llvmpipe"),
    ]
}

/// Each pick's index and copy.
fn picks(infos: &[AdapterInfo], choice: &str) -> Vec<(usize, usize)> {
    pick_among(infos, choice).unwrap().iter().map(|pick| (pick.index, pick.copy)).collect()
}

#[test]
fn a_choice_is_an_index_a_name_or_a_list() {
    let infos = workstation();
    assert_eq!(picks(&infos, "1"), [(1, 0)]);
    assert_eq!(picks(&infos, "4090"), [(0, 0)]);
    assert_eq!(picks(&infos, "4090 (DX12)"), [(2, 0)]);
    assert_eq!(picks(&infos, "llvmpipe (LLVM 19.1.7, 256 bits) (vulkan)"), [(7, 0)]);
    assert_eq!(picks(&infos, "0, arc,0"), [(0, 0), (4, 0), (0, 1)]);
    // The names hold a 9, but it is an index.
    for (choice, words) in [("9", "7: llvmpipe"), ("0,voodoo", "\"voodoo\""), ("0,", "empty entry")] {
        assert!(pick_among(&infos, choice).unwrap_err().contains(words), "{choice}");
    }
}

#[test]
fn all_takes_each_card_once_and_software_only_alone() {
    let infos = workstation();
    assert_eq!(picks(&infos, "all"), [(0, 0), (1, 0), (4, 0), (5, 0)]);
    assert_eq!(picks(&infos[7..], "all"), [(0, 0)]);
    assert!(pick_among(&[], "all").is_err());
}

#[test]
fn the_default_budget_suits_the_card() {
    let gibibytes = |kind, card: Option<u64>| default_budget_bytes(kind, card.map(|card| card << 30)) >> 30;
    assert_eq!(gibibytes(AdapterKind::Discrete, Some(80)), 64);
    assert_eq!(gibibytes(AdapterKind::Discrete, Some(2)), 1);
    assert_eq!(gibibytes(AdapterKind::Integrated, Some(16)), 8);
    assert_eq!(gibibytes(AdapterKind::Software, Some(512)), 4);
    assert_eq!(gibibytes(AdapterKind::Discrete, None), 4);
}
