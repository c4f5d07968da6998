#!/bin/sh
true 2> /dev/null >> /lab/records/launched
exec "$@"
