//! What a node must be like to run a program.

use std::fmt::{self, Display};

use elf::endian::AnyEndian;
use elf::{ElfBytes, abi};
use grete_core::{Error, Result};

/// A Linux program's needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Platform {
    /// The architecture, as `uname -m` names it.
    pub machine: &'static str,
    /// The oldest glibc that has all the program's symbols. A static program needs none.
    pub glibc: Option<String>,
}

impl Platform {
    /// Reads a program's needs from its ELF headers.
    pub fn of(program: &[u8]) -> Result<Self> {
        let foreign = |cause: &dyn Display| {
            Error::config(format!("the program is not one for Linux on a known architecture: {cause}"))
                .remedy(grete_am::WRONG_BINARY_REMEDY)
        };
        let file = ElfBytes::<AnyEndian>::minimal_parse(program).map_err(|cause| foreign(&cause))?;
        let machine = match file.ehdr.e_machine {
            abi::EM_X86_64 => "x86_64",
            abi::EM_AARCH64 => "aarch64",
            abi::EM_PPC64 => "ppc64le",
            abi::EM_S390 => "s390x",
            abi::EM_RISCV => "riscv64",
            other => return Err(foreign(&format_args!("its machine type is {other}"))),
        };
        let symbols = file.dynamic_symbol_table()?.map_or(0, |(symbols, _)| symbols.len());
        let versions = file.symbol_version_table()?;
        let needs =
            versions.iter().flat_map(|table| (0..symbols).filter_map(|symbol| table.get_requirement(symbol).ok()?));
        let numbers = |version: &&str| version.split('.').map_while(|part| part.parse().ok()).collect::<Vec<u32>>();
        let glibc = needs.filter_map(|need| need.name.strip_prefix("GLIBC_")).max_by_key(numbers).map(String::from);
        Ok(Self { machine, glibc })
    }

    /// The contents of `lib/platform.conf`, which `run-class.sh` checks.
    pub fn to_conf(&self) -> String {
        format!("{} {}\n", self.machine, self.glibc.as_deref().unwrap_or_default())
    }
}

impl Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Linux on {}", self.machine)?;
        self.glibc.iter().try_for_each(|glibc| write!(f, " with glibc {glibc} or newer"))
    }
}
