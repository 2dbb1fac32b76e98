//! A session that reads a stream resumes where it left off.
