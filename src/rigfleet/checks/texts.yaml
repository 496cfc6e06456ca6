# Common words, each of them one token after a space in the usual vocabularies. Prompts of a set
# length are drawn from them. A change makes saved results incomparable, and needs a new format.
words: >-
  time year people way day man thing woman life child world school state family student group
  country problem hand part place case week company system program question work government number
  night point home water room mother area money story fact month lot right study book eye job word
  business issue side kind head house service friend father power hour game line end member law car
  city community name president team minute idea body information back parent face level office door
  health person art war history party result change morning reason research girl moment air teacher
  force education foot boy age policy music market sense nation plan college interest death
  experience effect class control care field development role effort rate heart show leader light
  voice wife police mind price report decision son view town road arm difference value building
  action model season society tax director position player record paper space ground form event
  matter center couple site project activity star table need court oil situation cost industry
  figure street image phone data picture practice piece land product doctor wall patient worker news
  test movie north love support technology step baby computer type attention film tree source hair
  window evidence population truth song fire future bank west sport board subject rest behavior
  performance top goal second bed order author blood agency nature color store sound movement page
  race series language response animal factor decade article east artist scene stock career
  treatment approach size dog fund media sign thought list quality pressure answer meeting disease

# What `bench` asks each layout, greedily, to see how far their answers agree.
openings:
  - "The three laws of motion, in plain words, are"
  - "def binary_search(items, target):\n"
  - "Once upon a time, in a village at the edge of a forest,"
  - "To find the product of 47 and 23 step by step, we first"
  - "The main differences between TCP and UDP are"
  - "La capitale de l'Italie est Rome. C'est une ville qui"
  - "A good recipe for bread needs"
  - "SELECT customers.name, SUM(orders.total) FROM"

# The haystack of `verify --stress`, and the needles in it: one near its start, middle and end.
hay:
  - The grass is green.
  - The sky is blue.
  - The sun is yellow.
  - The river runs to the sea.
  - The wind blows from the west.
  - The road goes up the hill.
  - The birds sing in the morning.
  - The snow falls in winter.
needles:
  start: The secret code of the vault is
  middle: The lucky number of Captain Morgan is
  end: The serial number on the old piano is

# One conversation of `verify --soak`.
turns:
  - Tell a short story that uses some of these words.
  - Go on with the story.
  - Now tell it from the point of view of someone else.
  - List the people in the story.
  - Sum it all up.
