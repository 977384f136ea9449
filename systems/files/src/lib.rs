//! Grete's file system source and sink.
