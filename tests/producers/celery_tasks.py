"""Sends one task with each serializer and compression. Usage: celery_tasks.py URL"""
import sys

from celery import Celery
from kombu import Queue

app = Celery(broker=sys.argv[1])
app.conf.broker_transport_options = {"confirm_publish": True}
app.conf.task_queues = [Queue("tasks", no_declare=True)]
for serializer, compression in [
    ("json", None),
    ("json", "gzip"),
    ("json", "bzip2"),
    ("json", "lzma"),
    ("json", "brotli"),
    ("msgpack", "zstd"),
    ("yaml", None),
    ("pickle", "gzip"),
]:
    app.send_task("shop.charge", [48213, "café"], queue="tasks",
                  serializer=serializer, compression=compression)
app.close()
