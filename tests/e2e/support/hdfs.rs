//! The shared HDFS, seen through a client that is not ours.

use hdfs_native::{Client, ClientBuilder, HdfsError, WriteOptions};

use super::kafka::unique;

pub const ROOT: &str = "hdfs://127.0.0.1:8020";

/// A folder that no other test uses. Paths are relative to it, unless they start with a slash.
pub struct HdfsFolder {
    client: Client,
    runtime: Option<tokio::runtime::Runtime>,
    pub path: String,
}

impl HdfsFolder {
    pub fn new() -> Self {
        assert!(
            std::net::TcpStream::connect(&ROOT["hdfs://".len()..]).is_ok(),
            "no HDFS: run tests/grid/hadoop-grid up"
        );
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let client = ClientBuilder::new().with_url(ROOT).with_io_runtime(runtime.handle().clone()).build().unwrap();
        Self { client, runtime: Some(runtime), path: format!("/tmp/{}", unique("test")) }
    }

    pub fn url(&self, name: &str) -> String {
        format!("{ROOT}{}", self.whole(name))
    }

    fn whole(&self, name: &str) -> String {
        std::path::Path::new(&self.path).join(name).display().to_string()
    }

    /// Callers may be inside a runtime themselves.
    fn wait<T: Send>(&self, call: impl Future<Output = T> + Send) -> T {
        std::thread::scope(|scope| scope.spawn(|| self.runtime.as_ref().unwrap().block_on(call)).join().unwrap())
    }

    /// Writes a file in blocks of a mebibyte.
    pub fn write(&self, name: &str, contents: impl Into<Vec<u8>>) {
        let contents = contents.into();
        let write = async || {
            let options = WriteOptions::default().overwrite(true).block_size(1 << 20);
            let mut file = self.client.create(&self.whole(name), options).await?;
            file.write_bytes(contents.clone().into()).await?;
            file.close().await
        };
        // Small blocks can outrun a busy DataNode's reports of them, and the library cannot ask for a block again.
        loop {
            match self.wait(write()) {
                Err(HdfsError::RPCError(class, _)) if class.ends_with("NotReplicatedYetException") => {}
                written => return written.unwrap(),
            }
        }
    }

    /// Writes a file, and keeps it open during a call.
    pub fn while_writing(&self, name: &str, contents: &'static str, during: impl FnOnce()) {
        let mut file = self.wait(self.client.create(&self.whole(name), WriteOptions::default())).unwrap();
        self.wait(file.write_bytes(contents.into())).unwrap();
        during();
        self.wait(file.close()).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        let bytes = self.wait(async { self.client.read(&self.whole(name)).await?.read_bytes(usize::MAX).await });
        String::from_utf8(bytes.unwrap().into()).unwrap()
    }

    /// The names in a folder, in order. One that is missing has none.
    pub fn names(&self, folder: &str) -> Vec<String> {
        let all = self.wait(self.client.list_status(&self.whole(folder), false)).unwrap_or_default();
        all.iter().map(|file| file.path.rsplit('/').next().unwrap().to_owned()).collect()
    }

    pub fn remove(&self, name: &str) {
        let _ = self.wait(self.client.delete(&self.whole(name), true));
    }
}

impl Drop for HdfsFolder {
    fn drop(&mut self) {
        self.remove(&self.path);
        self.runtime.take().unwrap().shutdown_background();
    }
}
