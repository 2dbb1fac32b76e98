"""Reading the long stream, and checking what comes against what the producers wrote."""

import bisect
import random
import time
from collections.abc import Callable, Iterator

from streaming.common import READ_PAUSE_S, Options, check
from streaming.kafka import Consumer, Record


class History:
    """Knows which record belongs at each offset, from how the generator deals out its batches."""

    def __init__(self, options: Options) -> None:
        self._partitions, self._batch = options.stream_partitions, options.batch
        self._random = random.Random(options.seed)
        self.ends = [0] * self._partitions
        """Each partition's end after the last run that has finished."""
        self._starts = [[0] for _ in self.ends]
        """For each partition, the offset at which each run of the generator begins."""

    def place_of(self, sequence: int) -> tuple[int, int]:
        """Returns the partition and offset of a record of the run that is under way."""
        turn, within = divmod(sequence, self._batch)
        round_, partition = divmod(turn, self._partitions)
        return partition, self.ends[partition] + round_ * self._batch + within

    def sequence_at(self, partition: int, offset: int) -> int:
        """Returns the number in its run of the record that belongs there."""
        starts = self._starts[partition]
        round_, within = divmod(offset - starts[bisect.bisect(starts, offset) - 1], self._batch)
        return (round_ * self._partitions + partition) * self._batch + within

    def end_run(self, consumer: Consumer, acknowledged: int, may_have_more: bool = False) -> None:
        """Checks that each partition has grown by its share of a run's records."""
        due = list(self.ends)
        for sequence in range(max(0, acknowledged - self._batch * self._partitions), acknowledged):
            partition, offset = self.place_of(sequence)
            due[partition] = offset + 1
        self.ends = consumer.end_offsets(self._partitions)
        for partition, (end, least) in enumerate(zip(self.ends, due, strict=True)):
            is_right = end >= least if may_have_more else end == least
            check(is_right, f"partition {partition} ends at {end:,}, not at {least:,}")
            self._starts[partition].append(end)

    def record_at(self, consumer: Consumer, partition: int, offset: int) -> Record:
        """Fetches one record, and checks it."""
        record = consumer.record_at(partition, offset)
        is_right = (record.offset, record.sequence) == (offset, self.sequence_at(partition, offset))
        check(is_right, f"a fetch at {offset:,} in partition {partition} brought {record}")
        return record

    def times_ms(self, consumer: Consumer) -> range:
        """Returns the times from the stream's start for which every partition has a record."""
        check(all(self.ends), "the stream is too small to have a batch in each partition")
        lasts = [self.record_at(consumer, index, end - 1) for index, end in enumerate(self.ends)]
        first = self.record_at(consumer, 0, 0)
        return range(first.timestamp_ms, min(last.timestamp_ms for last in lasts) + 1)

    def read_from_random_times(
        self,
        consumer: Consumer,
        times_ms: range,
        count: int,
        go_on: Callable[[], bool],
    ) -> list[float]:
        """Returns how many milliseconds each read took, asking after each whether to `go_on`."""
        took_ms, found = [], []
        for _ in range(count):
            partition = self._random.randrange(self._partitions)
            time_ms = times_ms[int(self._random.random() * len(times_ms))]
            time.sleep(READ_PAUSE_S)
            start = time.perf_counter()
            [offset] = consumer.offsets_at(time_ms, [partition])
            record = self.record_at(consumer, partition, offset)
            took_ms.append((time.perf_counter() - start) * 1000)
            found.append((partition, time_ms, record))
            if not go_on():
                break
        # Only now, so that these fetches neither warm nor burden the broker for a timed one.
        for partition, time_ms, record in found:
            is_first = (
                record.offset == 0
                or self.record_at(consumer, partition, record.offset - 1).timestamp_ms < time_ms
            )
            is_right = is_first and record.timestamp_ms >= time_ms
            check(is_right, f"the time {time_ms} in partition {partition} led to {record}")
        return took_ms

    def read_all(self, consumer: Consumer) -> Iterator[int]:
        """Reads each partition from its start to its end, and gives each fetch's count of records.

        Every batch must begin where the last one ended, and end with the record that belongs there.
        """
        for partition, end in enumerate(self.ends):
            offset = 0
            while offset < end:
                start = offset
                for batch in consumer.fetch(partition, offset):
                    after = offset + batch.record_count
                    due = (offset, self.sequence_at(partition, after - 1))
                    is_right = (batch.base_offset, batch.last_sequence()) == due
                    check(is_right, f"partition {partition} has a wrong batch at {offset:,}")
                    offset = after
                check(offset > start, f"partition {partition} has nothing at {offset:,}")
                yield offset - start
