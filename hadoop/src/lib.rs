//! A native client of Hadoop YARN's three protocols.
