//! Loads the graphics drivers, and asks them what wgpu does not.

/// An instance for the backends that `WGPU_BACKEND` allows, or `None` if there is no driver.
#[cfg(not(target_os = "linux"))]
pub fn load() -> Option<wgpu::Instance> {
    Some(wgpu::Instance::new(descriptor()))
}

/// An instance for the backends that `WGPU_BACKEND` allows, or `None` if there is no driver.
///
/// wgpu asks Vulkan for Wayland surfaces even where there is no display. Mesa then looks for a compositor, and
/// libwayland prints an error if the machine has no desktop session. So this leaves that extension out.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "wgpu has no safe way to leave out an extension")]
pub fn load() -> Option<wgpu::Instance> {
    use wgpu::hal;

    let descriptor = descriptor();
    if !descriptor.backends.contains(wgpu::Backends::VULKAN) {
        return None;
    }
    let descriptor = hal::InstanceDescriptor {
        name: "gramsvm",
        flags: descriptor.flags,
        memory_budget_thresholds: descriptor.memory_budget_thresholds,
        backend_options: descriptor.backend_options,
        telemetry: None,
        display: None,
    };
    let without_wayland = |arguments: hal::vulkan::CreateInstanceCallbackArgs<'_, '_, '_>| {
        arguments.extensions.retain(|&name| name != c"VK_KHR_wayland_surface");
    };
    // SAFETY: wgpu asks a callback to remove nothing, because it may rely on any extension that it chose. It uses
    // this one only to create a surface, after looking for it in the list that the callback leaves, and this crate
    // creates no surface. The result is the instance that wgpu makes on a system that lacks the extension.
    let instance =
        unsafe { hal::vulkan::Instance::init_with_callback(&descriptor, Some(Box::new(without_wayland))) };
    // SAFETY: the instance is valid, and nothing else holds it.
    Some(unsafe { wgpu::Instance::from_hal::<hal::api::Vulkan>(instance.ok()?) })
}

fn descriptor() -> wgpu::InstanceDescriptor {
    let flags = wgpu::InstanceFlags::empty();
    wgpu::InstanceDescriptor { flags, ..wgpu::InstanceDescriptor::new_without_display_handle() }.with_env()
}

/// The size of a Vulkan adapter's largest heap of device memory. DirectX does not tell it through wgpu.
#[cfg(not(target_vendor = "apple"))]
#[expect(unsafe_code, reason = "wgpu does not tell how much memory a card has")]
pub fn memory_bytes(handle: &wgpu::Adapter) -> Option<u64> {
    /// `VK_MEMORY_HEAP_DEVICE_LOCAL_BIT`
    const DEVICE_LOCAL: u32 = 1;

    // SAFETY: the adapter is only read, and `handle` keeps it alive.
    let adapter = unsafe { handle.as_hal::<wgpu::hal::api::Vulkan>() }?;
    let instance = adapter.shared_instance().raw_instance();
    // SAFETY: the physical device is this instance's, and Vulkan allows this query on any thread.
    let memory = unsafe { instance.get_physical_device_memory_properties(adapter.raw_physical_device()) };
    let on_device =
        memory.memory_heaps_as_slice().iter().filter(|heap| heap.flags.as_raw() & DEVICE_LOCAL != 0);
    on_device.map(|heap| heap.size).max()
}

/// The largest buffer that Metal allows, which it derives from the memory that the GPU may use.
#[cfg(target_vendor = "apple")]
pub fn memory_bytes(handle: &wgpu::Adapter) -> Option<u64> {
    Some(handle.limits().max_buffer_size)
}
