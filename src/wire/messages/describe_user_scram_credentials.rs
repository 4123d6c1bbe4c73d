//! DescribeUserScramCredentials: which users have which SCRAM mechanisms.

use crate::wire::declare::api;
use crate::wire::{ErrorCode, Str};

api! {
    DescribeUserScramCredentials: DescribeUserScramCredentialsRequest => DescribeUserScramCredentialsResponse;
    versions 0..=0, flexible from 0;

    pub struct DescribeUserScramCredentialsRequest {
        /// Null or empty asks for all.
        users: Option<Vec<UserName>> = Some(Vec::new()),
    }

    pub struct UserName {
        name: Str,
    }

    pub struct DescribeUserScramCredentialsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str> = Some(Str::default()),
        results: Vec<DescribeUserScramCredentialsResult>,
    }

    pub struct DescribeUserScramCredentialsResult {
        user: Str,
        error_code: ErrorCode,
        error_message: Option<Str> = Some(Str::default()),
        credential_infos: Vec<CredentialInfo>,
    }

    pub struct CredentialInfo {
        mechanism: i8,
        iterations: i32,
    }
}
