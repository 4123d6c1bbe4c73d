//! Version 0 of the APIs for ACLs, which is version 1 without its pattern types.

use bytes::{Buf, BufMut};

use super::older::{array, nullable_string, put_array, put_string, string};
use super::*;

impl Codec<CreateAclsRequest> for Older {
    fn write(request: &CreateAclsRequest, out: &mut Vec<u8>, _: i16) {
        put_array(out, &request.creations, |out, acl| put_filter(out, &filter_for(acl)));
    }
}

impl Codec<DescribeAclsRequest> for Older {
    fn write(request: &DescribeAclsRequest, out: &mut Vec<u8>, version: i16) {
        let pattern_type_at =
            out.len() + 3 + request.resource_name_filter.as_ref().map_or(0, |name| name.len());
        write_nearest(request, out, version);
        out.remove(pattern_type_at);
    }

    fn read(body: &mut Bytes, _: i16) -> DescribeAclsResponse {
        use describe_acls_response::*;
        let acl = |body: &mut Bytes| {
            new!(AclDescription {
                principal: string(body),
                host: string(body),
                operation: body.get_i8(),
                permission_type: body.get_i8(),
            })
        };
        let resource = |body: &mut Bytes| {
            new!(DescribeAclsResource {
                resource_type: body.get_i8(),
                resource_name: string(body),
                acls: array(body, acl)
            })
        };
        new!(DescribeAclsResponse {
            throttle_time_ms: body.get_i32(),
            error_code: body.get_i16(),
            error_message: nullable_string(body),
            resources: array(body, resource),
        })
    }
}

impl Codec<DeleteAclsRequest> for Older {
    fn write(request: &DeleteAclsRequest, out: &mut Vec<u8>, _: i16) {
        put_array(out, &request.filters, put_filter);
    }

    fn read(body: &mut Bytes, _: i16) -> DeleteAclsResponse {
        use delete_acls_response::*;
        let acl = |body: &mut Bytes| {
            new!(DeleteAclsMatchingAcl {
                error_code: body.get_i16(),
                error_message: nullable_string(body),
                resource_type: body.get_i8(),
                resource_name: string(body),
                principal: string(body),
                host: string(body),
                operation: body.get_i8(),
                permission_type: body.get_i8(),
            })
        };
        let result = |body: &mut Bytes| {
            new!(DeleteAclsFilterResult {
                error_code: body.get_i16(),
                error_message: nullable_string(body),
                matching_acls: array(body, acl),
            })
        };
        new!(DeleteAclsResponse { throttle_time_ms: body.get_i32(), filter_results: array(body, result) })
    }
}

/// A creation has the same layout.
fn put_filter(out: &mut Vec<u8>, filter: &delete_acls_request::DeleteAclsFilter) {
    out.put_i8(filter.resource_type_filter);
    for text in [&filter.resource_name_filter, &filter.principal_filter, &filter.host_filter] {
        match text {
            Some(text) => put_string(out, text),
            None => out.put_i16(-1),
        }
    }
    out.put_i8(filter.operation);
    out.put_i8(filter.permission_type);
}
