//! The transport for calls that stay on this node.
