"""Runs the service on a free loopback port, and calls it."""

import json
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from threading import Thread

import kb
from kb.serve.server import Service

LOANS = """kb 3
target outcome: approve, decline
attribute age: number; required; from 0 to 120
attribute income: number; missing -999
attribute job: fixed, freelance
decide by first
  minor: if age < 18 then decline confidence 0.99 because "too young to sign"
  earner: if income > 30 and job = fixed then approve confidence 0.8
otherwise decline
"""
EARNER = {"age": 40, "income": 50, "job": "fixed"}

CARD = """kb 3
target rule: low, high
target fee: number
target flags: big, old
target risk: good, bad
attribute debt: number
attribute age: number
decide rule by first
  if debt > 100 then high
otherwise low
decide fee by first
  if rule = high then 5 + debt / 100
otherwise 0
decide flags by all
  if debt > 100 then big
  if age > 60 then old
decide risk by score
  odds of good are 1 at 500 points and double every 20 points
  base: always good +480
  settled: if age > 30 then good +60
"""


def save(path, name, text):
    return kb.Store(path).save(kb.parse(text), name)


@dataclass
class Reply:
    status: int
    headers: object
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def fault(self):
        return self.status, self.json["error"]["code"]

    @property
    def message(self):
        return self.json["error"]["message"]


@dataclass
class Client:
    port: int

    def connect(self):
        return closing(HTTPConnection("127.0.0.1", self.port, timeout=60))

    def send(self, method, path, body=None, headers=None):
        with self.connect() as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def get(self, path, headers=None):
        return self.send("GET", path, None, headers)

    def decide(self, reference, content, headers=None):
        body = content if isinstance(content, bytes) else json.dumps(content)
        headers = {"Content-Type": "application/json"} | (headers or {})
        return self.send("POST", f"/decide/{reference}", body, headers)


@contextmanager
def serving(path, port=0, **options):
    service = Service(path, port=port, **options)
    thread = Thread(target=service.run)
    thread.start()
    try:
        yield Client(service.port)
    finally:
        service.stop()
        thread.join()
