//! Options with a closed set of names, spelled the same in Rust, the command, Python and model files.

/// Defines an enum whose first variant is the default, with `Display`, `FromStr` and serde by name.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident as $parameter:literal { $($(#[$about:meta])* $variant:ident = $text:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$about])* #[serde(rename = $text)] $variant,)+
        }

        impl $name {
            /// The names that [`str::parse`] accepts.
            pub const NAMES: &[&str] = &[$($text),+];
        }

        impl Default for $name {
            fn default() -> Self {
                [$(Self::$variant),+][0]
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(Self::NAMES[*self as usize])
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::Error;

            fn from_str(text: &str) -> $crate::Result<Self> {
                match text {
                    $($text => Ok(Self::$variant),)+
                    _ => Err($crate::Error::parameter(
                        $parameter,
                        format!("{text:?}"),
                        format!("one of {}", Self::NAMES.join(", ")),
                    )),
                }
            }
        }
    };
}
pub(crate) use choice;
