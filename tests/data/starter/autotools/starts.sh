#!/bin/sh
exec ./chars
