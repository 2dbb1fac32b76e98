//! Password hashes, SCRAM and the limits on failed logins.
