//! A scripted JSON-RPC endpoint. tests/interop runs the same commands against a real geth.

use std::net::TcpListener;
use std::sync::Arc;

use actix_web::{App, HttpServer, web};
use serde_json::{Value, json};

/// Serves `answer`, which takes a method and its first parameter, and returns the endpoint's URL.
pub fn serve(
    answer: impl Fn(&str, &Value) -> Result<Value, &'static str> + Send + Sync + 'static,
) -> String {
    let reply = Arc::new(move |call: &Value| {
        match answer(call["method"].as_str().unwrap(), &call["params"][0]) {
            Ok(result) => json!({"id": call["id"], "result": result}),
            Err(text) => json!({"id": call["id"], "error": {"code": -32000, "message": text}}),
        }
    });
    let app = move || {
        let reply = reply.clone();
        App::new().default_service(web::to(move |request: web::Json<Value>| {
            std::future::ready(web::Json(match request.as_array() {
                // A batch may be answered in any order.
                Some(calls) => calls.iter().rev().map(&*reply).collect(),
                None => reply(&request),
            }))
        }))
    };
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/secret-key", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let server = HttpServer::new(app).workers(1).disable_signals().listen(listener).unwrap();
        actix_rt::System::new().block_on(async { server.run().await })
    });
    url
}

pub fn block(number: u64, root: &Value) -> Value {
    json!({"number": format!("{number:#x}"), "stateRoot": root})
}
