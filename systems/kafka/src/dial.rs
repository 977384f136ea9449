//! Opens a connection to a broker, secures it and logs in.

use std::time::Instant;

use grete_core::Result;
use tokio::net::TcpStream;

use crate::net::{Address, Connection, Socket, broken, lost};
use crate::security::{Security, Tls};
use crate::settings::Settings;

pub async fn dial(address: &Address, settings: &Settings) -> Result<Connection> {
    let late = |_| lost(address, format_args!("no answer for {:?}", settings.connect_timeout));
    tokio::time::timeout(settings.connect_timeout, open(address, settings)).await.map_err(late)?
}

async fn open(address: &Address, settings: &Settings) -> Result<Connection> {
    let Security { tls, sasl } = &settings.security;
    let connector = tls.as_ref().map(Tls::connector).transpose()?;
    let socket = TcpStream::connect((&*address.host, address.port)).await.map_err(|error| lost(address, error))?;
    socket.set_nodelay(true)?;
    let socket: Box<dyn Socket> = match connector {
        Some(tls) => Box::new(tls.connect(&address.host, socket).await.map_err(|error| broken(address, &error))?),
        None => Box::new(socket),
    };
    let mut connection = Connection::start(address, socket, &settings.client_id, settings.request_timeout).await?;
    if let Some(sasl) = sasl {
        let began = Instant::now();
        let lifetime = sasl.log_in(&mut connection).await?;
        connection.retire_at = lifetime.and_then(|lifetime| began.checked_add(lifetime - lifetime / 5));
    }
    Ok(connection)
}
