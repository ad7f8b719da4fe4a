"""Asks our service for 200 prices at once over direct reply-to, and says how many replies were right."""

import json
import os

import pika

REQUESTS = 200
DIRECT_REPLY_TO = "amq.rabbitmq.reply-to"

connection = pika.BlockingConnection(pika.URLParameters(os.environ["AMQP_URL"]))
channel = connection.channel()
replies = []


def on_reply(_channel, _method, properties, body):
    replies.append((properties.correlation_id, json.loads(body)))
    if len(replies) == REQUESTS:
        channel.stop_consuming()


channel.basic_consume(DIRECT_REPLY_TO, on_reply, auto_ack=True)
for n in range(REQUESTS):
    order = json.dumps({"id": f"P-{n}", "customer": "pika", "cents": n})
    properties = pika.BasicProperties(reply_to=DIRECT_REPLY_TO, correlation_id=str(n))
    channel.basic_publish("", os.environ["INTEROP_RUN"] + ".rust.rpc", order, properties)
connection.call_later(60, channel.stop_consuming)
channel.start_consuming()
connection.close()

right = sum((str(n), {"id": f"P-{n}", "cents": 2 * n}) in replies for n in range(REQUESTS))
print(f"seen\tpika: direct reply-to\t{right} of {REQUESTS} right")
