//! Finds the machine's adapters, and picks those that the option `adapter` names.

use std::sync::LazyLock;

use super::instance;
use crate::backend::device::{Adapter, AdapterKind};
use crate::error::{Error, Result};

/// A longer number is part of a name, such as 4090.
const MAX_INDEX_DIGITS: usize = 2;

/// An adapter as users know it, and as wgpu does.
pub struct Found {
    pub adapter: Adapter,
    pub handle: wgpu::Adapter,
}

/// One device to open.
#[derive(Clone, Debug, PartialEq)]
pub struct Pick {
    pub index: usize,
    /// The part of a name that it was asked for by, if any.
    pub name: String,
    /// How many earlier entries of the same list are this adapter too.
    pub copy: usize,
}

/// The adapters, the best first.
///
/// A driver does not survive `fork`, so a child of the process that loaded it gets an error.
pub fn found() -> Result<&'static [Found]> {
    static FOUND: LazyLock<(u32, Vec<Found>)> = LazyLock::new(|| {
        let mut handles = match instance::load() {
            Some(instance) => pollster::block_on(instance.enumerate_adapters(wgpu::Backends::all())),
            None => Vec::new(),
        };
        handles.sort_by_key(|handle| kind(&handle.get_info()));
        let indexed = handles.into_iter().enumerate();
        let found =
            indexed.map(|(index, handle)| Found { adapter: describe(index, &handle.get_info()), handle });
        (std::process::id(), found.collect())
    });
    let (process, found) = &*FOUND;
    if *process != std::process::id() {
        let forked = "the GPU cannot be used after fork; start processes by spawn, or use the device cpu";
        return Err(Error::Device(forked.into()));
    }
    Ok(found)
}

/// The adapters of this machine, the preferred one first.
pub fn adapters() -> Vec<Adapter> {
    found().unwrap_or_default().iter().map(|found| found.adapter.clone()).collect()
}

fn describe(index: usize, info: &wgpu::AdapterInfo) -> Adapter {
    let driver = format!("{} {}", info.driver, info.driver_info).trim().to_owned();
    Adapter { index, name: info.name.clone(), backend: info.backend.to_string(), kind: kind(info), driver }
}

fn kind(info: &wgpu::AdapterInfo) -> AdapterKind {
    match info.device_type {
        wgpu::DeviceType::DiscreteGpu => AdapterKind::Discrete,
        wgpu::DeviceType::IntegratedGpu => AdapterKind::Integrated,
        wgpu::DeviceType::VirtualGpu => AdapterKind::Virtual,
        wgpu::DeviceType::Other => AdapterKind::Other,
        wgpu::DeviceType::Cpu => AdapterKind::Software,
    }
}

/// The devices that a value of [`Compute::adapter`](crate::Compute::adapter) stands for.
pub fn pick(choice: &str) -> Result<Vec<Pick>> {
    let infos: Vec<_> = found()?.iter().map(|found| found.handle.get_info()).collect();
    pick_among(&infos, choice).map_err(Error::Device)
}

/// `infos` has the best adapter first.
pub(super) fn pick_among(infos: &[wgpu::AdapterInfo], choice: &str) -> Result<Vec<Pick>, String> {
    if infos.is_empty() {
        return Err("there is no GPU adapter; install your GPU's Vulkan driver or a software adapter \
                    (on Debian and Ubuntu, the package mesa-vulkan-drivers), or use the device cpu"
            .into());
    }
    if choice.trim().eq_ignore_ascii_case("all") {
        let by_index = |index: usize| Pick { index, name: String::new(), copy: 0 };
        return Ok(each_card_once(infos).into_iter().map(by_index).collect());
    }
    let entries = split_list(choice);
    let mut picks: Vec<Pick> = Vec::new();
    for &entry in &entries {
        if entry.is_empty() && entries.len() > 1 {
            return Err(format!("the list of adapters {choice:?} has an empty entry"));
        }
        let (index, name) = find(infos, entry).ok_or_else(|| {
            let titles: Vec<String> =
                infos.iter().enumerate().map(|(index, info)| format!("{index}: {}", title(info))).collect();
            format!("no adapter suits {entry:?}; there are {}", titles.join("; "))
        })?;
        let copy = picks.iter().filter(|earlier| earlier.index == index).count();
        picks.push(Pick { index, name: name.to_owned(), copy });
    }
    Ok(picks)
}

/// Splits at the commas outside parentheses, because names such as `llvmpipe (LLVM 15.0.6, 256 bits)` hold some.
fn split_list(choice: &str) -> Vec<&str> {
    let mut depth = 0;
    let is_separator = |character: char| {
        match character {
            '(' => depth += 1,
            ')' => depth -= 1,
            _ => {}
        }
        character == ',' && depth == 0
    };
    choice.split(is_separator).map(str::trim).collect()
}

/// The adapter with this index, or the best one whose title contains this name. It returns the name too.
fn find<'a>(infos: &[wgpu::AdapterInfo], entry: &'a str) -> Option<(usize, &'a str)> {
    match entry.parse::<usize>() {
        Ok(index) if entry.len() <= MAX_INDEX_DIGITS => (index < infos.len()).then_some((index, "")),
        _ => {
            let name = entry.to_lowercase();
            let index = infos.iter().position(|info| title(info).to_lowercase().contains(&name))?;
            Some((index, entry))
        }
    }
}

fn title(info: &wgpu::AdapterInfo) -> String {
    format!("{} ({})", info.name, info.backend)
}

/// Every hardware GPU, or else the first software adapter.
///
/// Each backend and each driver lists a card again. So the cards of one model are taken only from the first that
/// lists that model.
fn each_card_once(infos: &[wgpu::AdapterInfo]) -> Vec<usize> {
    let is_taken = |info: &wgpu::AdapterInfo| {
        let first = infos.iter().find(|other| (other.vendor, other.device) == (info.vendor, info.device));
        let is_first_listing =
            first.is_some_and(|first| first.backend == info.backend && first.driver == info.driver);
        is_first_listing && kind(info) != AdapterKind::Software
    };
    let cards: Vec<usize> = (0..infos.len()).filter(|&index| is_taken(&infos[index])).collect();
    if cards.is_empty() { vec![0] } else { cards }
}
