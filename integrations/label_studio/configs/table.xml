<View>
  <Table name="lead" value="$lead"/>
  <Rating name="promise" toName="lead" maxRating="5"/>
</View>
