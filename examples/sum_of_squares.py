"""Adds up squares on a Dask cluster, and then shuts it down. Usage: sum_of_squares.py SCHEDULER WORKERS"""

import sys

from distributed import Client  # type: ignore[import-not-found]

client = Client(sys.argv[1], timeout=120)
client.wait_for_workers(int(sys.argv[2]))
squares = client.map(pow, range(100), [2] * 100)
total = client.submit(sum, squares).result()
print(f"{len(client.nthreads())} workers found the sum {total}")
client.shutdown()
