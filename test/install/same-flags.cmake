# Gives a user's build the flags of the checkout's, so that a compiler cache already has its objects.
set(TENSORSPAN_WARNINGS_AS_ERRORS ON)
