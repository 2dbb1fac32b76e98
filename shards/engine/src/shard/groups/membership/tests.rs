//! The rules of membership, on virtual time.
