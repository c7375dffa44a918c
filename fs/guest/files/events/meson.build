guest_sources += files(
  'bulletin.c',
  'journal.c',
  'lookout.c',
  'notices.c',
  'subtree.c',
  'watches.c',
)
