//! Finds out what the kernel allows, maps the rings, and opens the events that write into them.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;
use stackmill_sys::perf_event::{PerfEvent, Ring, Watched};

use crate::attr::{Role, Settings};
use crate::host;
use crate::refusal::Refusal;

const ROLES: [Role; 4] = [Role::CpuSamples, Role::SwitchSamples, Role::Switches, Role::Mappings];
const LARGEST_RING: usize = 2 << 20;
const SMALLEST_RING: usize = 64 << 10;
/// A thread can switch a hundred times as often as it is sampled, so those rings are larger, as far as this goes.
const ALL_SWITCH_RINGS: usize = 128 << 20;
/// A record has to stay under 64 KiB.
const LARGEST_COPY: usize = 65_528;
const MAX_PAUSE: Duration = Duration::from_millis(20);

pub(crate) struct OwnedRing {
    pub role: Role,
    pub cpu: usize,
    pub owner: Arc<PerfEvent>,
    pub ring: Ring,
}

pub(crate) struct Events {
    pub settings: Settings,
    /// How long a reader of samples can leave its rings alone.
    pub pause: Duration,
    owners: Vec<(Role, usize, Arc<PerfEvent>)>,
}

impl Events {
    pub fn new(period: u64, is_wall: bool) -> Result<(Self, Vec<OwnedRing>), Refusal> {
        let cpus =
            host::online_cpus().map_err(|cause| Refusal::Other(format!("cannot list the CPUs: {cause}")))?;
        let mut settings =
            Settings { period, is_wall, has_kernel: true, has_build_ids: true, copied_bytes: 8 };
        let can_open = |settings: &Settings, role| {
            PerfEvent::open(settings.attr(role, false), Watched::Thread(0), cpus[0])
        };
        settings.has_kernel = can_open(&settings, Role::CpuSamples).is_ok();
        can_open(&settings, Role::CpuSamples).map_err(|cause| Refusal::of_event(&cause))?;
        settings.has_build_ids = can_open(&settings, Role::Mappings).is_ok();

        let mut ring_bytes = LARGEST_RING;
        loop {
            // A sample takes all the room that its copy could need.
            let copied_bytes = (ring_bytes / 16).clamp(8 << 10, LARGEST_COPY);
            settings.copied_bytes = copied_bytes as u32;
            match map_rings(&settings, &cpus, ring_bytes) {
                Ok(rings) => {
                    let quarter =
                        Duration::from_nanos(period.saturating_mul((ring_bytes / copied_bytes / 4) as u64));
                    let pause = if settings.needs(Role::SwitchSamples) {
                        Duration::from_micros(250)
                    } else {
                        quarter
                    };
                    let owners = rings.iter().map(|own| (own.role, own.cpu, own.owner.clone())).collect();
                    return Ok((Self { settings, pause: pause.min(MAX_PAUSE), owners }, rings));
                }
                Err(cause) if !matches!(Errno::from_io_error(&cause), Some(Errno::PERM | Errno::NOMEM)) => {
                    return Err(Refusal::of_event(&cause));
                }
                Err(_) if ring_bytes == SMALLEST_RING => return Err(Refusal::LockedMemory),
                Err(_) => ring_bytes /= 2,
            }
        }
    }

    /// Opens all events for a thread or a cgroup. They end when they are dropped.
    pub fn open(&self, watched: Watched<'_>, starts_at_exec: bool) -> io::Result<Vec<PerfEvent>> {
        let mut opened = Vec::new();
        for (role, cpu, owner) in &self.owners {
            let event = PerfEvent::open(self.settings.attr(*role, starts_at_exec), watched, *cpu)?;
            event.write_to(owner)?;
            opened.push(event);
        }
        // The mappings come first, so that no sample precedes them.
        if !starts_at_exec {
            for event in opened.iter().rev() {
                event.set_enabled(true)?;
            }
        }
        Ok(opened)
    }
}

/// The rings' owners watch this process, since an event whose thread has ended cannot be waited for.
fn map_rings(settings: &Settings, cpus: &[usize], sample_bytes: usize) -> io::Result<Vec<OwnedRing>> {
    let mut rings = Vec::new();
    for role in ROLES.into_iter().filter(|&role| settings.needs(role)) {
        let bytes = match role {
            Role::CpuSamples => sample_bytes,
            Role::SwitchSamples => {
                (ALL_SWITCH_RINGS / cpus.len().next_power_of_two()).clamp(sample_bytes, 8 * sample_bytes)
            }
            Role::Switches => (sample_bytes / 4).max(SMALLEST_RING),
            Role::Mappings => (sample_bytes / 8).max(SMALLEST_RING),
        };
        // A file has to be opened as soon as it is mapped.
        let watermark = if role == Role::Mappings { 1 } else { bytes / 4 };
        for &cpu in cpus {
            let own_process = Watched::Thread(std::process::id().cast_signed());
            let (owner, ring) =
                PerfEvent::with_ring(settings.ring_owner(watermark), own_process, cpu, bytes)?;
            rings.push(OwnedRing { role, cpu, ring, owner: Arc::new(owner) });
        }
    }
    Ok(rings)
}
