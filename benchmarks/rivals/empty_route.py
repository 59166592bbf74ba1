"""A FastAPI route that does nothing, on a free loopback port. Prints its address as JSON."""

import json
import socket

import uvicorn
from fastapi import FastAPI

app = FastAPI()


@app.post("/predict")
async def predict():
    return {}


listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print(json.dumps({"port": listener.getsockname()[1]}), flush=True)
settings = {"log_config": None, "access_log": False, "proxy_headers": False, "server_header": False}
uvicorn.Server(uvicorn.Config(app, **settings)).run([listener])
