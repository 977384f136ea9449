//! Grete's client: the job runner, job factories and packaging.
