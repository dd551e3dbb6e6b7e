"""Read a NEM12 file with nemreader or meterlens, and print the seconds taken and the sum of the values."""

import sys
import time


def with_nemreader(path):
    from nemreader import NEMFile

    started = time.perf_counter()
    readings = NEMFile(path).nem_data().readings
    seconds = time.perf_counter() - started
    return seconds, sum(one.read_value for meter in readings.values() for stream in meter.values() for one in stream)


def with_meterlens(path):
    from meterlens.files.readings import read_readings

    started = time.perf_counter()
    batches = read_readings(path, {}).batches.collect()
    return time.perf_counter() - started, sum(batch.rows["value"].sum() for batch in batches)


if __name__ == "__main__":
    print(*{"nemreader": with_nemreader, "meterlens": with_meterlens}[sys.argv[1]](sys.argv[2]))
