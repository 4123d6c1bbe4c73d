use super::*;

const PLAIN: &str = "org.apache.kafka.common.security.plain.PlainLoginModule required";

#[test]
fn a_jaas_entry_is_read_as_kafka_reads_it() {
    let text = format!("{PLAIN} /* a=1 **/ a = \"x;\\\"y\" // b=2\n user_b.c='z'\tflag=true ;");
    let options = jaas::parse(&text).unwrap();
    let options: Vec<_> = options.iter().map(|(name, value)| (name.as_str(), value.reveal())).collect();
    assert_eq!(options, [("a", "x;\"y"), ("flag", "true"), ("user_b.c", "z")]);
    for bad in [" a=b", " a;", " a=\"b;", " a=b; other required;", "ly;"] {
        assert!(jaas::parse(&format!("{PLAIN}{bad}")).is_err(), "{bad}");
    }
    assert!(jaas::parse("com.sun.security.auth.module.Krb5LoginModule required;").is_err());
}

#[test]
fn initial_users_are_written_as_for_kafkas_format_tool() {
    let salted = format!("salt=\"c2FsdA==\",saltedpassword={}=,iterations=8192", "A".repeat(43));
    let text = format!("SCRAM-SHA-512=[name=a,password=\"x,]=\"], SCRAM-SHA-256=[name=b,{salted}]");
    let [a, b] = &initial_users::parse(&text).unwrap()[..] else { panic!("there should be two") };
    assert!(matches!(&a.proof, InitialPassword::Password(password) if password.reveal() == "x,]="));
    assert_eq!((a.hash, a.iterations, b.iterations), (ScramHash::Sha512, 4096, 8192));
    assert_eq!(b.salt.as_deref(), Some(&b"salt"[..]));
    for bad in ["name=a]", "name=a,password=b", "name=a,password=b,iterations=1]", "name=a,password=b,c=d]"] {
        assert!(initial_users::parse(&format!("SCRAM-SHA-256=[{bad}")).is_err(), "{bad}");
    }
}

#[test]
fn a_url_is_split_for_its_request() {
    let parts = |url| match Url::parse(url, None)? {
        Url::Web(web) => Some(format!("{} {} {}", web.endpoint, web.target, web.tls.is_some())),
        Url::File(path) => Some(path.display().to_string()),
    };
    assert_eq!(parts("https://id.example/keys?v=1").unwrap(), "id.example:443 /keys?v=1 true");
    assert_eq!(parts("http://[::1]").unwrap(), "[::1]:80 / false");
    assert_eq!(parts("file:///etc/keys").unwrap(), "/etc/keys");
    assert_eq!(
        ["ftp://a/b", "http:///b", "http://a/b c", "http://a:x/"].map(parts),
        [None, None, None, None]
    );
}
