//! What Grete's parts share: config, plans, record batches, system traits and messages.
