//! Makes calls to a bucket on a runtime of their own, and repeats them while the store is away.

use std::io;
use std::sync::{Arc, LazyLock, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use grete_connector::system::{Holdup, HoldupKind, Patience, async_trait};
use http_body_util::BodyExt;
use object_store::aws::{AmazonS3, AmazonS3Builder, AwsAuthorizer, AwsCredential};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpRequestBody, HttpResponse, HttpService,
};
use object_store::path::Path as Key;
use object_store::{ClientOptions, RetryConfig};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::runtime::{Builder, Runtime};

use super::login::Login;

/// How long a person is kept waiting.
const BRIEF: Duration = Duration::from_secs(5);
/// Copying a large object takes a while.
const SILENCE: Duration = Duration::from_secs(120);
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// An outage is over once no call has met it for so long.
const OUTAGE_LINGERS: Duration = Duration::from_secs(8);
/// The kind of error after which a call is made again.
const AWAY: io::ErrorKind = io::ErrorKind::HostUnreachable;

static RUNTIME: LazyLock<io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).thread_name("s3").enable_all().build());

pub type Store = Arc<AmazonS3>;

/// What a call last ran into, and when.
#[derive(Clone, Default)]
pub struct Outage(Arc<Mutex<Option<(Instant, String)>>>);

impl Outage {
    pub fn holdup(&self) -> Option<Holdup> {
        let outage = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (_, facts) = outage.as_ref().filter(|(met, _)| met.elapsed() < OUTAGE_LINGERS)?;
        let error = grete_core::Error::transient(facts).remedy("bring the store back; the job then goes on by itself");
        Some(Holdup { kind: HoldupKind::Unreachable, error })
    }

    fn note(&self, facts: String) {
        if self.holdup().is_none() {
            tracing::warn!("{facts}");
        }
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some((Instant::now(), facts));
    }
}

#[derive(Clone)]
pub struct Bucket {
    store: Store,
    http: Http,
    url: String,
    region: String,
    credential: Arc<AwsCredential>,
    patience: Patience,
    outage: Outage,
}

impl Bucket {
    pub fn new(name: &str, login: &Login, patience: Patience, outage: &Outage) -> io::Result<Self> {
        let Login { endpoint, region, credential, .. } = login;
        let endpoint = endpoint.clone().unwrap_or_else(|| format!("https://s3.{region}.amazonaws.com"));
        let endpoint = endpoint.trim_end_matches('/');
        let timeout = if patience == Patience::Brief { 3 * BRIEF } else { SILENCE };
        let client = grete_core::http_client().redirect(reqwest::redirect::Policy::none()).read_timeout(timeout);
        let http = Http(client.build().map_err(io::Error::other)?);
        let copy = AwsCredential {
            key_id: credential.key_id.clone(),
            secret_key: credential.secret_key.clone(),
            token: credential.token.clone(),
        };
        let store = AmazonS3Builder::new()
            .with_credentials(Arc::new(object_store::StaticCredentialProvider::new(copy)))
            .with_endpoint(endpoint)
            .with_region(region)
            .with_bucket_name(name)
            .with_http_connector(http.clone())
            .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() })
            .with_disable_bulk_delete(true);
        Ok(Self {
            store: store.build().map_err(io::Error::other)?.into(),
            http,
            url: format!("{endpoint}/{name}"),
            region: region.clone(),
            credential: credential.clone(),
            patience,
            outage: outage.clone(),
        })
    }

    /// Blocks until a call succeeds, or fails for a reason other than an outage.
    pub fn call<A: Clone, T: Send + 'static, F: Future<Output = object_store::Result<T>> + Send + 'static>(
        &self,
        arguments: A,
        call: impl Fn(Store, A) -> F,
    ) -> io::Result<T> {
        let began = Instant::now();
        loop {
            let (answer, answered) = mpsc::channel();
            let attempt = call(self.store.clone(), arguments.clone());
            RUNTIME.as_ref().map_err(io::Error::other)?.spawn(async move { drop(answer.send(attempt.await)) });
            let error = match answered.recv().map_err(|_| io::Error::other("the S3 client has crashed"))? {
                Ok(value) => return Ok(value),
                Err(error) => self.explain(&error),
            };
            if error.kind() != AWAY || self.patience == Patience::Brief && began.elapsed() > BRIEF {
                return Err(error);
            }
            self.outage.note(format!("waiting for {error}"));
            std::thread::sleep(began.elapsed().clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
        }
    }

    fn explain(&self, error: &object_store::Error) -> io::Error {
        let mut causes = std::iter::successors(Some(error as &dyn std::error::Error), |cause| cause.source());
        let (kind, facts) = match (causes.find_map(|cause| cause.downcast_ref::<io::Error>()), error) {
            (Some(cause), _) => (cause.kind(), cause.to_string()),
            (_, object_store::Error::NotFound { .. }) => (io::ErrorKind::NotFound, "there is no such object".into()),
            (_, object_store::Error::AlreadyExists { .. }) => {
                (io::ErrorKind::AlreadyExists, "the object exists".into())
            }
            (_, object_store::Error::Precondition { .. }) => (io::ErrorKind::Other, "the object has changed".into()),
            _ => (io::ErrorKind::Other, error.to_string()),
        };
        io::Error::new(kind, format!("S3 at {}: {facts}", self.url))
    }

    /// The ids of the unfinished uploads of an object, which the library cannot list.
    pub fn uploads_of(&self, key: &Key) -> io::Result<Vec<String>> {
        let url = format!("{}?uploads=&prefix={}", self.url, utf8_percent_encode(key.as_ref(), NON_ALPHANUMERIC));
        let mut request = HttpRequest::new(HttpRequestBody::empty());
        *request.uri_mut() = url.parse().map_err(io::Error::other)?;
        let signer = AwsAuthorizer::new(&self.credential, "s3", &self.region);
        let answer = self.call((), |_, ()| {
            let mut request = request.clone();
            let signed = signer.try_authorize(&mut request, None);
            let http = self.http.clone();
            async move {
                signed?;
                let answer = async { http.call(request).await?.into_body().bytes().await };
                answer.await.map_err(|error| object_store::Error::Generic { store: "S3", source: error.into() })
            }
        })?;
        let document = roxmltree::Document::parse(str::from_utf8(&answer).map_err(io::Error::other)?);
        let document = document.map_err(io::Error::other)?;
        let uploads = document.descendants().filter(|node| node.has_tag_name("Upload"));
        let ours = uploads.filter(|upload| text_of(*upload, "Key") == Some(key.as_ref()));
        Ok(ours.filter_map(|upload| text_of(upload, "UploadId")).map(String::from).collect())
    }
}

fn text_of<'a>(node: roxmltree::Node<'a, '_>, name: &str) -> Option<&'a str> {
    node.descendants().find(|inner| inner.has_tag_name(name))?.text()
}

/// Grete's HTTP client. It gives failures their kinds, and keeps only the code and message of a refusal, whose other
/// parts may quote the request with its token.
#[derive(Clone, Debug)]
struct Http(reqwest::Client);

impl HttpConnector for Http {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait]
impl HttpService for Http {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let fail = |kind, facts: &str| HttpError::new(HttpErrorKind::Unknown, io::Error::new(kind, facts));
        let away = |error: reqwest::Error| fail(AWAY, grete_core::Error::from(error.without_url()).message());
        let (head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        let request = self.0.request(head.method, head.uri.to_string()).headers(head.headers).body(body);
        let answer = request.send().await.map_err(away)?;
        let status = answer.status();
        let headers = answer.headers().clone();
        let body = answer.bytes().await.map_err(away)?;

        let refusal =
            (!status.is_success()).then(|| roxmltree::Document::parse(str::from_utf8(&body).ok()?).ok()).flatten();
        let part = |name| refusal.as_ref().and_then(|refusal| text_of(refusal.root(), name)).unwrap_or_default();
        let kind = match (status.as_u16(), part("Code")) {
            (_, "NoSuchBucket") => io::ErrorKind::InvalidFilename,
            (200..300 | 304 | 404 | 409 | 412, _) => {
                let mut response = HttpResponse::new(body.clone().into());
                *response.status_mut() = status;
                *response.headers_mut() = headers;
                return Ok(response);
            }
            (408 | 429 | 500 | 502..=504, _) | (_, "RequestTimeout") => AWAY,
            (401 | 403, _) => io::ErrorKind::PermissionDenied,
            _ => io::ErrorKind::Other,
        };
        Err(fail(kind, format!("{status} {} {}", part("Code"), part("Message")).trim_end()))
    }
}
