"""Settings of the channels that need no training."""

from fyke_core.options.base import Count, Days, Hours, Options, Positive


class CacheOptions(Options, frozen=True):
    top: Count = 50  # how many leading items of a `ranked` event enter
    capacity: Count = 200
    retrievals: Count = 10
    days: Days = 3


class CovisitOptions(Options, frozen=True):
    sources: Count = 131_072  # items that keep counts; the longest idle make way
    targets: Count = 64  # counts kept for each
    half_life_hours: Positive = 3


class GeohashOptions(Options, frozen=True):
    precision: Count = 5  # characters; 5 is a cell of about 5 km
    days: Days = 30  # what counts as recent, here and for `city`
    judge_after_hours: Hours = 24  # younger items needn't be in the better half


class FreshOptions(Options, frozen=True):
    hours: Hours = 24  # what counts as new
    exposures: Count = 200  # the first audience that a new item is owed
