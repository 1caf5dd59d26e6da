"""What the generated world's titles, authors and places are made of."""

_TOPICS = {
    "Baking": "Sourdough, Rye Bread, Croissants, Bagels, Shortbread, Fruit Pies, Focaccia, Meringue",
    "Astronomy": "Comets, Saturn's Rings, Nebulae, Eclipses, Telescopes, Meteor Showers, Lunar Craters, Star Charts",
    "Gardening": "Tomatoes, Compost, Roses, Herb Beds, Seedlings, Apple Trees, Ferns, Wildflowers",
    "Cycling": "Gravel Bikes, Hill Climbs, Wheel Building, Bike Touring, Disc Brakes, Tandems, Sprints, Cargo Bikes",
    "Music": "Jazz Piano, Synthesizers, Choirs, Slide Guitar, Drum Fills, Cellos, Vinyl Records, Bass Lines",
    "Woodwork": "Dovetails, Hand Planes, Oak Tables, Chisels, Bookshelves, Veneer, Lathes, Spoon Carving",
    "Sailing": "Dinghies, Knots, Tides, Spinnakers, Anchoring, Catamarans, Night Passages, Sextants",
    "Chess": "Rook Endgames, Gambits, Pawn Storms, Knight Forks, Blitz, Mating Nets, Openings, Zugzwang",
    "Wildlife": "Otters, Barn Owls, Red Foxes, Dragonflies, Puffins, Hedgehogs, Humpback Whales, Beavers",
    "Photography": "Portraits, Film Cameras, Long Exposures, Darkrooms, Macro Lenses, Flash, Panoramas, Pinholes",
    "Computing": "Compilers, Hash Tables, Databases, Keyboards, Debuggers, Routers, Ray Tracing, File Systems",
    "Hiking": "Ridge Walks, Tents, Mountain Huts, Glaciers, Trail Food, Coast Paths, Boots, Compasses",
}
TOPICS = list(_TOPICS)
SUBJECTS = [subjects.split(", ") for subjects in _TOPICS.values()]
"""By topic; each has the same number."""

OPENINGS = [
    "A Guide to",
    "Notes on",
    "The Secrets of",
    "A Year of",
    "Getting Started with",
    "A Short History of",
    "In Praise of",
    "Rethinking",
    "Ten Lessons from",
    "The Trouble with",
    "A Weekend of",
    "The Science of",
    "Questions about",
]
HOUSES = ["Amber", "Bramble", "Cobalt", "Driftwood", "Ember", "Flint", "Harbour", "Juniper", "Lantern", "Meadow"]
IMPRINTS = ["Press", "Studio", "Journal", "Club", "Works"]
CITIES = {
    "Lisbon": (38.72, -9.14),
    "Osaka": (34.69, 135.50),
    "Nairobi": (-1.29, 36.82),
    "Toronto": (43.65, -79.38),
    "Lima": (-12.05, -77.04),
    "Oslo": (59.91, 10.75),
    "Perth": (-31.95, 115.86),
    "Pune": (18.52, 73.86),
}
