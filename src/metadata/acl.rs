//! One ACL, and the enums that it is made of, with Kafka's numeric codes. Kafka's counterpart is
//! `StandardAcl` (KIP-801).

use crate::wire::{DecodeError, Decoder, Encoder, Field, Format, Str, structs};

macro_rules! coded {
    ($(pub enum $name:ident { #[default] $($variant:ident = $code:literal,)* })*) => {$(
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            #[default]
            $($variant = $code,)*
        }

        impl $name {
            pub const fn from_code(code: i8) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)*
                    _ => None,
                }
            }

            pub const fn code(self) -> i8 {
                self as i8
            }

            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($variant),)*
                }
            }
        }

        impl Field for $name {
            fn read(decoder: &mut Decoder, format: Format) -> Result<Self, DecodeError> {
                let code = i8::read(decoder, format)?;
                Self::from_code(code).ok_or(DecodeError::UnknownCode(code))
            }

            fn write(&self, encoder: &mut Encoder, format: Format) {
                self.code().write(encoder, format);
            }
        }
    )*};
}

coded! {
    pub enum ResourceType {
        #[default]
        Topic = 2,
        Group = 3,
        Cluster = 4,
        TransactionalId = 5,
        DelegationToken = 6,
        User = 7,
    }

    pub enum PatternType {
        #[default]
        Literal = 3,
        Prefixed = 4,
    }

    pub enum Operation {
        #[default]
        All = 2,
        Read = 3,
        Write = 4,
        Create = 5,
        Delete = 6,
        Alter = 7,
        Describe = 8,
        ClusterAction = 9,
        DescribeConfigs = 10,
        AlterConfigs = 11,
        IdempotentWrite = 12,
        CreateTokens = 13,
        DescribeTokens = 14,
        TwoPhaseCommit = 15,
    }

    pub enum Permission {
        #[default]
        Deny = 2,
        Allow = 3,
    }
}

structs! {
    flexible from 0;

    /// Unlike in Kafka, an ACL has no id: two with equal fields are the same ACL.
    pub struct Acl {
        resource_type: ResourceType,
        pattern_type: PatternType,
        resource_name: Str,
        entry: AclEntry,
    }

    /// What an ACL says, apart from which resources it is about.
    #[derive(PartialOrd, Ord, Hash)]
    pub struct AclEntry {
        principal: Str,
        host: Str,
        operation: Operation,
        permission: Permission,
    }
}

/// As a literal resource name, this matches every resource of the type. As a host, it matches every host.
pub const WILDCARD: &str = "*";
