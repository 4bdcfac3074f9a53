"""What the triage policy counts, kept up as a stream."""

from dataclasses import dataclass, field

from secjev.packs.recent import Window


@dataclass(slots=True)
class Failures(Window):
    """Those of one account from one source. Those of the current second don't count yet."""

    destinations: dict[str, int] = field(default_factory=dict)  # each with its latest second, oldest first
    current: tuple[str, ...] = ()

    def before(self, second: int, window: int) -> int:
        if second != self.tick:
            was, destinations = self.tick, self.destinations
            self.advance(second, window)
            if self.tick != was:
                for destination in self.current:
                    destinations.pop(destination, None)
                    destinations[destination] = was
                self.current = ()
                while destinations and abs(second - destinations[oldest := next(iter(destinations))]) > window:
                    del destinations[oldest]
        return self.total - self.counts.get(self.tick, 0)

    def fail(self, destination: str, attempts: int) -> None:
        self.add(attempts)
        if destination not in self.current:
            self.current += (destination,)
