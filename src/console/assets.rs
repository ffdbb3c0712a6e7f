//! The console's files, which are built into the binary. They hold no secret, so anybody may load
//! them.

use axum::Extension;
use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use super::lock::Caller;

/// Nothing comes from elsewhere or from inline text, and the browser refuses to parse a string as
/// markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! files {
    ($($path:literal,)*) => {
        &[$(($path, include_str!(concat!("assets/", $path))),)*]
    };
}

pub(super) const FILES: &[(&str, &str)] = files![
    "api.js",
    "dom.js",
    "format.js",
    "index.html",
    "logo.svg",
    "main.js",
    "pages/arrange.js",
    "pages/dead-letters.js",
    "pages/group.js",
    "pages/groups.js",
    "pages/login.js",
    "pages/overview.js",
    "pages/policies.js",
    "pages/quotas.js",
    "pages/rates.js",
    "pages/records.js",
    "pages/reset.js",
    "pages/send.js",
    "pages/topic.js",
    "pages/topics.js",
    "places.js",
    "shell.js",
    "styles/content.css",
    "styles/controls.css",
    "styles/records.css",
    "styles/shell.css",
    "styles/theme.css",
    "ui/chart.js",
    "ui/data.js",
    "ui/dialog.js",
    "ui/fields.js",
    "ui/finder.js",
    "ui/icons.js",
    "ui/listing.js",
    "ui/live.js",
    "ui/parts.js",
    "ui/position.js",
    "ui/record.js",
    "ui/settings.js",
    "ui/table.js",
];

pub(super) async fn index(caller: Extension<Caller>) -> Response {
    file(caller, Path("index.html".into())).await
}

pub(super) async fn file(
    Extension(caller): Extension<Caller>,
    Path(path): Path<String>,
) -> Response {
    if let Err(problem) = caller.require_tls() {
        return problem.into_response();
    }
    let Some((_, text)) = FILES.iter().find(|(name, _)| *name == path) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let kind = match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    (headers, *text).into_response()
}
