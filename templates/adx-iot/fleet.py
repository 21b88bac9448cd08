"""Prints made-up telemetry of a fleet of 30 trackers, one JSON event a line: python fleet.py COUNT"""

import json
import random
import string
import sys
from datetime import UTC, datetime
from typing import Any

APPLICATION = "5a1e0000-0000-4000-8000-00000000f1ee"
MODES = ("Land", "Train", "Ocean", "Air")


def devices() -> list[str]:
    """Always the same ones, so that live events and history match. Every tenth starts with x."""
    chance = random.Random(30)
    names = ["".join(chance.choices(string.ascii_lowercase + string.digits, k=11)) for _ in range(30)]
    return [f"x{name[1:]}" if number % 10 == 0 else name for number, name in enumerate(names)]


def reading(number: int, chance: random.Random) -> dict[str, Any]:
    total, lost = 150 + number, chance.randint(0, 5)
    return {
        "Status": "Online" if chance.random() < 0.95 else "Offline",
        "TransportationMode": MODES[number % len(MODES)],
        "BatteryLife": chance.randint(-2, 100),  # real trackers report below zero when nearly flat
        "ActiveTags": total - lost,
        "LostTags": lost,
        "TotalTags": total,
        "Light": round(chance.uniform(0, 90), 1),
        "Tilt": round(chance.gauss(0, 12), 1),
        "Shock": round(chance.expovariate(4), 2),
        "Temp": round(chance.gauss(38 + number, 2), 1),
        "Humidity": round(chance.uniform(25, 80), 1),
        "Pressure": round(chance.gauss(1013, 6), 1),
        "Location": {
            "lon": round(4 + number * 0.4 + chance.gauss(0, 0.02), 4),
            "lat": round(52 - number * 0.2 + chance.gauss(0, 0.02), 4),
            "alt": round(chance.uniform(0, 300), 1),
        },
    }


def main(count: int) -> None:
    chance, names = random.Random(), devices()
    for index in range(count):
        number = index % len(names)
        now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        telemetry = reading(number, chance)
        if chance.random() < 0.1:  # some firmware sends its numbers in quotes
            telemetry["Temp"] = str(telemetry["Temp"])
        event = {
            "applicationId": APPLICATION,
            "deviceId": names[number],
            "enqueuedTime": now,
            "enrichments": {},
            "messageProperties": {"iothub-creation-time-utc": now},
            "messageSource": "telemetry",
            "schema": "default@v1",
            "telemetry": telemetry,
            "templateId": "dtmi:fleet:tracker;1",
        }
        print(json.dumps(event))


if __name__ == "__main__":
    main(int(sys.argv[1]))
