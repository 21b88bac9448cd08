"""Writes the made-up history in data/, ending now. `deploy init` has already run it once.

Do not run it after `deploy up`: a blob that changes after it was loaded stops the next run.
"""

import csv
import json
import random
import runpy
from datetime import UTC, datetime, timedelta
from pathlib import Path

HERE = Path(__file__).resolve().parent
FLEET = runpy.run_path(str(HERE / "fleet.py"))
END = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)


def write_telemetry(path: Path, start: datetime, chance: random.Random) -> None:
    """Three hours of the whole fleet, a reading every 15 minutes."""
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for quarter in range(12):
            for number, device in enumerate(FLEET["devices"]()):
                at = start + timedelta(minutes=15 * quarter, seconds=30 * number)
                reading = FLEET["reading"](number, chance)
                place = reading.pop("Location")
                row = {"deviceId": device, "enqueuedTime": f"{at:%Y-%m-%dT%H:%M:%SZ}", **reading}
                row |= {f"Location_{axis}": value for axis, value in place.items()}
                file.write(json.dumps(row, separators=(",", ":")) + "\n")


def ride(chance: random.Random) -> dict[str, object]:
    pickup = END - timedelta(minutes=chance.randint(90, 30 * 24 * 60))
    miles = round(0.3 + chance.expovariate(0.4), 2)
    fare, by_card = round(3 + 3.5 * miles, 2), chance.random() < 0.75
    tip = round(fare * chance.choice((0.15, 0.2, 0.25)), 2) if by_card else 0
    return {
        "VendorID": chance.randint(1, 2),
        "tpep_pickup_datetime": f"{pickup:%Y-%m-%dT%H:%M:%SZ}",
        "tpep_dropoff_datetime": f"{pickup + timedelta(minutes=2 + 4 * miles):%Y-%m-%dT%H:%M:%SZ}",
        "passenger_count": chance.choice((1, 1, 1, 2, 2, 3, 4)),
        "trip_distance": miles,
        "RatecodeID": 1,
        "store_and_fwd_flag": "N",
        "PULocationID": chance.randint(1, 263),
        "DOLocationID": chance.randint(1, 263),
        "payment_type": 1 if by_card else 2,
        "fare_amount": fare,
        "extra": 0.5,
        "mta_tax": 0.5,
        "tip_amount": tip,
        "tolls_amount": 0,
        "improvement_surcharge": 0.3,
        "total_amount": round(fare + tip + 3.8, 2),
        "congestion_surcharge": 2.5,
    }


def main() -> None:
    chance, data = random.Random(7), HERE / "data"
    data.mkdir(exist_ok=True)
    write_telemetry(data / "export_1.json", END - timedelta(hours=6), chance)
    write_telemetry(data / "export_2.json", END - timedelta(hours=3), chance)
    rides = [ride(chance) for _ in range(300)]
    with (data / "yellow_tripdata.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rides[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rides)


if __name__ == "__main__":
    main()
