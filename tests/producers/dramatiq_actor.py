"""Runs a worker until it has nothing to do. Usage: dramatiq_actor.py URL fail|succeed"""
import sys

import dramatiq
from dramatiq.brokers.rabbitmq import RabbitmqBroker

broker = RabbitmqBroker(url=sys.argv[1], confirm_delivery=True)
dramatiq.set_broker(broker)


@dramatiq.actor(queue_name="billing", max_retries=1, min_backoff=1, max_backoff=1)
def charge(order):
    if sys.argv[2] == "fail":
        raise TimeoutError(f"no answer for order {order}")
    print(order, flush=True)


if sys.argv[2] == "fail":
    for order in (48213, 48214):
        charge.send(order)
worker = dramatiq.Worker(broker, worker_threads=1, worker_timeout=50)
worker.start()
broker.join("billing", min_successes=5, idle_time=100)
worker.stop()
broker.close()
