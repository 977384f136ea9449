//! Grete's Task API: codecs, stores, outputs and the job builder.
