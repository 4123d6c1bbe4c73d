#![no_main]

millrace_fuzz::target!(HTTP);
