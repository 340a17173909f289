"""The front end for Apache SINGA's job.conf files, of August 2015 and of release 0.1.0."""
